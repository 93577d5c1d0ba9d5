# Every notebook on generated phantoms in a few minutes: the real code with small numbers.
name: demo
seed: 0
phantoms: 60
resamples: 200

compute: {workers: 1}

splits: {cv_folds: 2, cv_repeats: 1, test_repeats: 1}

yolo: {backbone: resnet18, size: 96, epochs: 30, batch: 8, learning_rate: 2e-3}

first_paper:
  size: 130
  surround: {beside: 0.2, above: 0.2, behind: 0.6}
  cached_views: 2
  epochs: 20
  batch: 16
  learning_rate: 3e-3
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
  size: 96
  cached_views: 2
  epochs: 8
  batch: 16
  learning_rate: 1e-3
  reduce_after: 3
  stop_after: 5
  dropout: 0.3
  augmentation:
    zoom: [-0.2, 0.2]
    shift_width: [-0.1, 0.1]
    rotation_degrees: [-5, 5]
    shear: [-0.2, 0.2]
    flip: true

sonolex:
  scan_size: 112
  zoom_size: 112
  views: 3
  mirror: false
  finder: {epochs: 10, batch: 8, learning_rate: 5e-3}
  outliner: {epochs: 8, batch: 8, learning_rate: 5e-3}
