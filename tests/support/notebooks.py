"""Notebooks as Jupyter saves them."""

import json


def notebook(*cells, count=None, language="python"):
    """A cell is its code, or its kind and its text. `count` marks the cells as executed."""
    pairs = (("code", each) if isinstance(each, str) else each for each in cells)
    saved = [
        {"cell_type": kind, "metadata": {}, "source": text.splitlines(keepends=True)}
        | ({"execution_count": count, "outputs": []} if kind == "code" else {})
        for kind, text in pairs
    ]
    about = {"kernelspec": {"language": language}}
    return json.dumps({"cells": saved, "metadata": about, "nbformat": 4}, indent=1)
