"""`muster wait`. It also runs in the training image, so it needs only Python 3.6 and its standard
library, and `bundle.py` joins these modules into one file. They share a namespace there.
"""
