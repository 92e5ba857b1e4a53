"""`muster wait`. It also runs in the training image, so it needs only Python 3.6 and its standard
library, and `bundle.py` joins these modules into one file. They share a namespace there.
"""

from sidecar.wait_client.environment import TORCHRUN_SETTINGS, merged
from sidecar.wait_client.request import DEFAULT_URL, Json, get, parse_url, stored_url

__all__ = ["DEFAULT_URL", "TORCHRUN_SETTINGS", "Json", "get", "merged", "parse_url", "stored_url"]
