"""OpenCV, or one sentence on how to repair it.

Its four wheels all install the same `cv2` folder. Any of them serves, but the last one installed
wins, and removing one takes the others' files with it.
"""

from motionbeam.schemas.errors import UsageError

_REPAIR = (
    "run: pip uninstall opencv-python opencv-python-headless opencv-contrib-python "
    "opencv-contrib-python-headless && pip install opencv-python-headless"
)

try:
    import cv2 as cv2
except (ImportError, AttributeError) as error:  # no libGL on a server, or a mix of wheels' files
    raise UsageError(f"OpenCV does not load ({error}); {_REPAIR}") from None
if not hasattr(cv2, "resize"):
    raise UsageError(f"OpenCV's files are missing, as after removing one of two wheels; {_REPAIR}")
