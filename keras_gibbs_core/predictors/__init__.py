"""Running a model through the user's own call, and matching its outputs to classes.

- `predictor` calls a function or an object with `predict`. `estimators`, `torch_modules`,
  `pipelines` and `recorded` are the other kinds, and `kinds` lists them.
- `observing` runs them on a sample, and `probes` checks that each is a function of one row.
- `outputs` is what they return, `classes` names it, and `predictions` is the result.
- `rules` turn predictions into answers, and `shipped` holds all that decides a model's answer.
"""
