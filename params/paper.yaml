# Both papers' protocols in full, for a GPU. "Ours" marks a value that the paper does not give.
name: paper
seed: 0
sources: [breast, busi, uclm]  # add busbra for BUS-BRA, which the published figures leave out

# Files that cannot be fetched, relative to this one:
# weights:
#   yolo: yolov8n.pt                 # COCO; set yolo.backbone to yolov8n
#   rad-densenet: DenseNet121.pt
#   vgg19: vgg19.safetensors
#   residual-attention: residual-attention.safetensors

# Below 1, only this share of the simple cysts is kept. The first paper discarded "most".
cleaning: {simple_cysts_kept: 1.0}

# `local` uses every GPU of this machine. For `slurm`, add sbatch options, such as
# slurm: {partition: gpu, gpus_per_node: 1, time: 240}
compute: {executor: local}

splits:
  test_share: 0.2
  cv_folds: 10
  cv_repeats: 2
  test_repeats: 5
  validation_share: 0.15

yolo:
  size: 480
  backbone: resnet18  # ours, as are the rest
  epochs: 100
  batch: 16
  learning_rate: 1e-3

# Carrilero-Mardones et al. 2024: the attention model and its baselines.
first_paper:
  size: 450
  augmentation:
    grow_height: [-0.1, 0.25]
    grow_width: [-0.1, 0.15]
    zoom: [-0.3, 0.3]
    contrast: [0.8, 1.2]
    brightness: [-25, 25]
    rotation_degrees: [-18, 18]  # 0.05 of a turn
    flip: true
  surround: {beside: 0.2, above: 0.2, behind: 0.6}  # ours, as are the rest
  search: {skipped_blocks: [0, 1]}
  epochs: 30
  batch: 32
  learning_rate: 1e-3
  encoder_learning_rate: 1e-5
  weight_decay: 0.1
  dropout: 0.3
  balance: 0.5

# Zhang, Vakanski and Xian 2021.
birads_net:
  size: 256
  augmentation:
    zoom: [-0.2, 0.2]
    shift_width: [-0.1, 0.1]
    rotation_degrees: [-5, 5]
    shear: [-0.2, 0.2]
    flip: true
  batch: 6
  learning_rate: 1e-5
  encoder_learning_rate: 1e-5
  reduce_after: 15
  stop_after: 30
  epochs: 300  # ours: a ceiling for early stopping
  dropout: 0.3  # ours

sonolex:
  scan_size: 280
  zoom_size: 224
  views: 10
  mirror: false
  repeats: 2
  finder: {epochs: 14, batch: 16, learning_rate: 3e-3, weight_decay: 0.05, pasted: 0.5}
  outliner: {epochs: 12, batch: 16, learning_rate: 3e-3, weight_decay: 0.05}
