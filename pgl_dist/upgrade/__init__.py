"""Turns a run of any released format into today's, as it is opened or resumed.

No other code knows of earlier formats, defaults or splits.
"""
