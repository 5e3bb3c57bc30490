# DOTA's tile results, merged as its development kit does
#
#   detpost run --config merge_tiles_dota tiles/ --format dota -o merged/
#
# Reads a folder of Task1_CLASS.txt files, or any result with ids like IMAGE__RATE__LEFT___TOP.

stages:
  - merge_tiles:
      method: suppress
      iou_threshold: 0.1       # for each class
      ignore_rate: false       # true if the names have the tile's size in the place of RATE
