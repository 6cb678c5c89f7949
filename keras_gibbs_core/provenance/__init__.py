"""Why a certificate's rows may be counted. Each kind owns its arrays, its check and its model.

A new kind is a subclass of `base.Provenance` and an entry in `kinds.AnyProvenance`.
"""
