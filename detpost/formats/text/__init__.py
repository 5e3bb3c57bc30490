"""Text files of detections."""
