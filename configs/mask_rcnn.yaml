# Mask R-CNN's last step: a small map for each finished box becomes a mask on the photograph
#
# Reads boxes ([B,] N, 4), scores, labels, box_masks ([B,] N, C, 28, 28) as logits, image_shape and
# image_hw. The label picks one of the C maps, so it counts the background if they do.

stages:
  - nms: {iou_threshold: null}
  - rescale: {mode: stretch}
  - masks: {activation: sigmoid}  # none for probabilities
