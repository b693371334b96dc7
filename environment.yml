# objslam with detectron2. From the checkout: conda env create -f environment.yml && conda activate objslam
name: objslam
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=0.6=cpu*
  - pip
  - pip:
      # The rest, GTSAM among it (conda-forge has no build), comes with the package. It keeps conda's torch.
      - -e .[dev]
