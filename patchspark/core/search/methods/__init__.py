"""Search methods. Each is a `Searcher`; `choose.py` lists them."""
