"""What a reader sees of a sweep: its figures and its Markdown page.

- `page`: a study's figures and section, and the whole page.
- `leaderboard`, `ranking_page`: how well each measure orders the runs, and the tables of that.
- `markdown`: escaped text and tables.
"""
