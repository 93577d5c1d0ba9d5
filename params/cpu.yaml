# Real scans on two cores. Encoders are frozen, but for BI-RADS-Net's last block, and their features are computed
# once for a few views of each scan.
name: cpu
seed: 0
sources: [breast, busi, uclm]  # add busbra for BUS-BRA, which the published figures leave out

# Frozen, residual attention cannot be tested fairly. Each of the others would add ten minutes.
left_out:
  - residual-attention
  - birads-net-no-augmentation
  - birads-net-resnet
  - birads-net-plus-margin
  - birads-net-plus-orientation-shape
  - birads-net-plus-echo-posterior

splits: {cv_folds: 10, cv_repeats: 1, test_repeats: 2}

yolo: {backbone: resnet18, size: 256, epochs: 24, batch: 16, learning_rate: 1e-3}

first_paper:
  size: 450
  surround: {beside: 0.2, above: 0.2, behind: 0.6}
  cached_views: 3
  epochs: 16
  batch: 32
  learning_rate: 3e-3
  search: {skipped_blocks: [0, 1], learning_rate: [3e-3, 1e-2]}
  weight_decay: 0.1
  dropout: 0.3
  balance: 0.5
  augmentation:
    grow_height: [-0.1, 0.25]
    grow_width: [-0.1, 0.15]
    zoom: [-0.3, 0.3]
    contrast: [0.8, 1.2]
    brightness: [-25, 25]
    rotation_degrees: [-18, 18]
    flip: true

birads_net:
  size: 128
  surround: {beside: 0.2, above: 0.2, behind: 0.6}
  cached_views: 6
  trained_blocks: 1
  epochs: 8
  batch: 16
  learning_rate: 1e-3
  encoder_learning_rate: 1e-4
  dropout: 0.3
  balance: 0.5
  augmentation:
    zoom: [-0.2, 0.2]
    shift_width: [-0.1, 0.1]
    rotation_degrees: [-5, 5]
    shear: [-0.2, 0.2]
    flip: true

sonolex:
  scan_size: 280
  zoom_size: 224
  views: 10
  mirror: false
  repeats: 2
  finder: {epochs: 14, batch: 16, learning_rate: 3e-3, weight_decay: 0.05, pasted: 0.5}
  outliner: {epochs: 12, batch: 16, learning_rate: 3e-3, weight_decay: 0.05}
