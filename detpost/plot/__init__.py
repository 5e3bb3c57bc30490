"""Pictures: detections over photographs, precision-recall curves and the heat map of a sweep."""
