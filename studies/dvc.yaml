# `jcnn study NAME` writes the stage NAME here, and `dvc repro` can then repeat it.
stages:
  fetch-pets:
    cmd: python -m stages.fetch_pets
    wdir: ..
    deps:
    - stages/fetch_pets.py
    params:
    - study.pets
    outs:
    - build/pets:
        cache: false
  grid:
    cmd: python -m stages.study grid
    wdir: ..
    deps:
    - studies/grid.yaml
    - studies/presets.yaml
    - stages/study.py
    - params.yaml
    - build/stamp.json
    - build/dataset
    - build/validation.json
    outs:
    - studies/results/grid:
        cache: false
