# A config as version 1 reads it. Later releases must go on reading it, so never edit this file.
inputs: {scores: confidence}
extras: {track_id: row}
stages:
  - nms: {iou_threshold: 0.5, class_agnostic: false, max_detections: null}
  - filter: {score_threshold: 1e-3}
