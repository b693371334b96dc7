# objslam with the tools to build detectron2. From the checkout:
#   conda env create -f environment.yml && conda activate objslam
#   pip install --no-build-isolation git+https://github.com/facebookresearch/detectron2.git
name: objslam
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - cxx-compiler
  - ninja
  - pip
  - pip:
      - -e .[dev]
