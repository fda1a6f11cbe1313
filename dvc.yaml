# DVC does not follow imports, so each stage lists the packages that it runs.
# A `cmd` interpolates nothing, since DVC passes it to a shell unquoted. A stage reads its name
# from the environment variable DVC_STAGE.
vars:
  - code: src/askance

stages:
  fetch:
    foreach: ${corpora}
    do:
      cmd: python -m stages fetch
      deps:
        - stages/fetch.py
        - ${code}/core
        - ${code}/data
        - plugins
      params:
        - corpora.${key}
      outs:
        # Otherwise DVC would empty the directory first, with whatever a user had put there.
        - data/fetched/${key}: {persist: true}
      metrics:
        - metrics/fetch/${key}.json: {cache: false}

  prepare:
    foreach: ${corpora}
    do:
      cmd: python -m stages prepare
      deps:
        - stages/prepare.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - plugins
        - data/fetched/${key}
        - ${item.folder}
      params:
        - corpora.${key}
      outs:
        - data/tables/${key}/items.parquet
        - data/tables/${key}/fixations.parquet
        - data/tables/${key}/reported.parquet
        - data/tables/${key}/columns.parquet
        - data/tables/${key}/misfits.parquet
      metrics:
        - metrics/prepare/${key}.json: {cache: false}

  folds:
    foreach: ${corpora}
    do:
      cmd: python -m stages folds
      deps:
        - stages/folds.py
        - ${code}/core
        - ${code}/data
        - data/tables/${key}/items.parquet
      params: [folds]
      outs:
        - data/tables/${key}/folds.parquet
      metrics:
        - metrics/folds/${key}.json: {cache: false}

  audit:
    foreach: ${corpora}
    do:
      cmd: python -m stages audit
      deps:
        - stages/audit.py
        - ${code}/core
        - ${code}/data
        - data/tables/${key}/items.parquet
        - data/tables/${key}/columns.parquet
        - data/tables/${key}/fixations.parquet
        - data/tables/${key}/reported.parquet
        - data/tables/${key}/misfits.parquet
      outs:
        - data/findings/${study}/audit/${key}
      metrics:
        - metrics/audit/${key}.json: {cache: false}

  text:
    foreach: ${corpora}
    do:
      cmd: python -m stages text
      deps:
        - stages/text.py
        - ${code}/core
        - ${code}/features
        - data/tables/${key}/items.parquet
        - ${encoder_directory}
      params: [text, device, precision]
      outs:
        - data/tables/${key}/text.parquet
      metrics:
        - metrics/text/${key}.json: {cache: false}

  audio:
    foreach: ${corpora}
    do:
      cmd: python -m stages audio
      deps:
        - stages/audio.py
        - ${code}/core
        - ${code}/features
        - data/tables/${key}/items.parquet
        - data/fetched/${key}
        - ${item.folder}
        - ${encoder_directory}
      params: [audio, device, precision]
      outs:
        - data/tables/${key}/audio.parquet
      metrics:
        - metrics/audio/${key}.json: {cache: false}

  video:
    foreach: ${corpora}
    do:
      cmd: python -m stages video
      deps:
        - stages/video.py
        - ${code}/core
        - ${code}/features
        - data/tables/${key}/items.parquet
        - data/fetched/${key}
        - ${item.folder}
        - ${encoder_directory}
      params: [video, device, precision]
      outs:
        - data/tables/${key}/video.parquet
      metrics:
        - metrics/video/${key}.json: {cache: false}

  gaze:
    foreach: ${corpora}
    do:
      cmd: python -m stages gaze
      deps:
        - stages/gaze.py
        - ${code}/core
        - ${code}/data
        - data/tables/${key}/items.parquet
        - data/tables/${key}/fixations.parquet
        - data/tables/${key}/reported.parquet
      outs:
        - data/tables/${key}/trials.parquet
      metrics:
        - metrics/gaze/${key}.json: {cache: false}

  readings:
    foreach: ${corpora}
    do:
      cmd: python -m stages readings
      deps:
        - stages/readings.py
        - ${code}/core
        - ${code}/data
        - data/tables/${key}/items.parquet
        - data/tables/${key}/folds.parquet
        - data/tables/${key}/fixations.parquet
      outs:
        - data/readings/${study}/${key}.parquet
      metrics:
        - metrics/readings/${key}.json: {cache: false}

  selection:
    foreach: ${corpora}
    do:
      cmd: python -m stages selection
      deps:
        - stages/selection.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - data/tables/${key}/items.parquet
        - data/tables/${key}/folds.parquet
        - data/tables/${key}/trials.parquet
      params: [folds, gaze]
      metrics:
        - metrics/selection/${key}.json: {cache: false}

  describe:
    foreach: ${corpora}
    do:
      cmd: python -m stages describe
      deps:
        - stages/describe.py
        - ${code}/core
        - ${code}/data
        - data/tables/${key}/items.parquet
        - data/tables/${key}/fixations.parquet
        - data/tables/${key}/trials.parquet
      outs:
        - data/findings/${study}/describe/${key}
      metrics:
        - metrics/describe/${key}.json: {cache: false}

  gaze_predictor:
    foreach: ${corpora}
    do:
      cmd: python -m stages gaze_predictor
      deps:
        - stages/gaze_predictor.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - data/tables/${key}/items.parquet
        - data/tables/${key}/folds.parquet
        - data/tables/${key}/text.parquet
        - data/tables/${key}/trials.parquet
        - data/tables/${item.gaze_from}/items.parquet
        - data/tables/${item.gaze_from}/folds.parquet
        - data/tables/${item.gaze_from}/text.parquet
        - data/tables/${item.gaze_from}/trials.parquet
      params:
        # DVC does not rerun a stage that has only lost deps.
        - corpora.${key}.gaze_from
        - gaze_predictor
        - seed
        - device
        - precision
      outs:
        - data/tables/${key}/predicted_gaze.parquet
        - data/findings/${study}/gaze_predictor/${key}
      metrics:
        - metrics/gaze_predictor/${key}.json: {cache: false}

  generator:
    foreach: ${corpora}
    do:
      cmd: python -m stages generator
      deps:
        - stages/generator.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - data/readings/${study}
        - ${encoder_directory}
      params: [generator, seed, device, precision]
      outs:
        - data/findings/${study}/generator/${key}
      metrics:
        - metrics/generator/${key}.json: {cache: false}

  probe:
    foreach: ${experiments.probe}
    do:
      cmd: python -m stages experiment
      deps:
        - stages/experiment.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - data/tables/${item.corpus}/items.parquet
        - data/tables/${item.corpus}/folds.parquet
        - data/tables/${item.corpus}/text.parquet
        - data/tables/${item.corpus}/trials.parquet
        - data/tables/${item.corpus}/predicted_gaze.parquet
        - ${encoder_directory}
      params: ["experiments.probe.${key}", encoders, probe, folds, compare, gaze_predictor, seed, device, precision]
      outs:
        - data/findings/${study}/probe/${key}
      metrics:
        - metrics/probe/${key}.json: {cache: false}

  fusion:
    foreach: ${experiments.fusion}
    do:
      cmd: python -m stages experiment
      deps:
        - stages/experiment.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - data/fetched/${item.corpus}
        - data/tables/${item.corpus}
        - ${encoder_directory}
      params: ["experiments.fusion.${key}", encoders, fusion, folds, gaze, gaze_predictor, seed, device, precision]
      outs:
        - data/findings/${study}/fusion/${key}
      metrics:
        - metrics/fusion/${key}.json: {cache: false}

  classical:
    foreach: ${experiments.classical}
    do:
      cmd: python -m stages experiment
      deps:
        - stages/experiment.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - data/tables/${item.corpus}/items.parquet
        - data/tables/${item.corpus}/folds.parquet
        - data/tables/${item.corpus}/trials.parquet
        - data/tables/${item.corpus}/fixations.parquet
        - ${encoder_directory}
      params: ["experiments.classical.${key}", classical, folds, seed, device, precision]
      outs:
        - data/findings/${study}/classical/${key}
      metrics:
        - metrics/classical/${key}.json: {cache: false}

  plm_as:
    foreach: ${experiments.plm_as}
    do:
      cmd: python -m stages experiment
      deps:
        - stages/experiment.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - data/tables/${item.corpus}/items.parquet
        - data/tables/${item.corpus}/folds.parquet
        - data/tables/${item.corpus}/trials.parquet
        - data/tables/${item.corpus}/fixations.parquet
        - data/readings/${study}
        - ${encoder_directory}
      params: ["experiments.plm_as.${key}", encoders, plm_as, multitask, generator, folds, seed, device, precision]
      outs:
        - data/findings/${study}/plm_as/${key}
      metrics:
        - metrics/plm_as/${key}.json: {cache: false}

  best:
    foreach: ${experiments.best}
    do:
      cmd: python -m stages experiment
      deps:
        - stages/experiment.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - data/fetched/${item.corpus}
        - data/tables/${item.corpus}
        - ${encoder_directory}
      params: ["experiments.best.${key}", best, folds, gaze_predictor, seed, device, precision]
      outs:
        - data/findings/${study}/best/${key}
      metrics:
        - metrics/best/${key}.json: {cache: false}

  custom:
    foreach: ${experiments.custom}
    do:
      cmd: python -m stages experiment
      deps:
        - stages/experiment.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - plugins
        - data/fetched/${item.corpus}
        - data/tables/${item.corpus}
        - data/readings/${study}
        - ${encoder_directory}
      params: ["experiments.custom.${key}", encoders, estimators, folds, gaze, gaze_predictor, generator, seed, device, precision]
      outs:
        - data/findings/${study}/custom/${key}
      metrics:
        - metrics/custom/${key}.json: {cache: false}

  transfer:
    foreach: ${experiments.transfer}
    do:
      cmd: python -m stages experiment
      deps:
        - stages/experiment.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - plugins
        - data/tables/${item.corpus}/items.parquet
        - data/tables/${item.corpus}/folds.parquet
        - data/tables/${item.corpus}/trials.parquet
        - data/tables/${item.corpus}/fixations.parquet
        - data/tables/${item.source}/items.parquet
        - data/tables/${item.source}/folds.parquet
        - data/tables/${item.source}/trials.parquet
        - data/tables/${item.source}/fixations.parquet
        - data/tables/${item.corpus}/text.parquet
        - data/tables/${item.source}/text.parquet
        - data/readings/${study}
        - ${encoder_directory}
      params:
        - experiments.transfer.${key}
        - plm_as
        - multitask
        - estimators
        - generator
        - best
        - gaze
        - gaze_predictor
        - seed
        - device
        - precision
      outs:
        - data/findings/${study}/transfer/${key}
      metrics:
        - metrics/transfer/${key}.json: {cache: false}

  predictors:
    foreach: ${experiments.predictors}
    do:
      cmd: python -m stages predictors
      deps:
        - stages/predictors.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - data/tables/${item.corpus}/items.parquet
        - data/tables/${item.corpus}/folds.parquet
        - data/tables/${item.corpus}/trials.parquet
        - data/tables/${item.corpus}/text.parquet
        - ${encoder_directory}
      params: ["experiments.predictors.${key}", gaze_predictor, gaze_encoder, seed, device, precision]
      outs:
        - data/findings/${study}/predictors/${key}
      metrics:
        - metrics/predictors/${key}.json: {cache: false}

  export:
    foreach: ${exports}
    do:
      cmd: python -m stages export
      deps:
        - stages/export.py
        - ${code}/core
        - ${code}/features
        - ${code}/data
        - ${code}/models
        - ${code}/evaluation
        - ${code}/inference
        - plugins
        - data/fetched/${item.corpus}
        - data/tables/${item.corpus}
        - data/readings/${study}
        - data/findings/${study}/gaze_predictor/${item.corpus}
        - data/findings/${study}/generator/${item.corpus}
        - ${encoder_directory}
      params:
        - exports.${key}
        - corpora
        - best
        - fusion
        - plm_as
        - multitask
        - estimators
        - generator
        - gaze
        - gaze_predictor
        - folds
        - compare
        - seed
        - device
        - precision
      outs:
        - models/${study}/${key}
      metrics:
        - metrics/export/${key}.json: {cache: false}

  compare:
    cmd: python -m stages compare
    deps:
      - stages/compare.py
      - ${code}/core
      - ${code}/data
      - ${code}/evaluation
      - ${code}/report
      - plugins
      - data/findings/${study}
    params:
      - params.yaml:
    outs:
      - results/${study}/scores.csv: {cache: false}
      - results/${study}/seeds.csv: {cache: false}
      - results/${study}/differences.csv: {cache: false}
      - results/${study}/verdicts.csv: {cache: false}
      - results/${study}/modalities.csv: {cache: false}
      - results/${study}/readers.csv: {cache: false}
      - results/${study}/gain_curves.csv: {cache: false}
      - results/${study}/errors.csv: {cache: false}
      - results/${study}/t_tests.csv: {cache: false}
      - results/${study}/search.csv: {cache: false}
      - results/${study}/predictions.parquet: {cache: false}
      - results/${study}/tables.tex: {cache: false}
      - results/${study}/record.json: {cache: false}
      - results/${study}/summary.md: {cache: false}
    plots:
      - results/${study}/curves.csv: {cache: false, template: plots/curves.json, x: epoch, y: training_loss}
      - results/${study}/confusion.csv: {cache: false, template: plots/confusion.json, x: predicted, y: gold}
    metrics:
      - metrics/compare/${study}.json: {cache: false}

  report:
    cmd: python -m stages report
    deps:
      - stages/report.py
      - ${code}/core
      - ${code}/data
      - ${code}/evaluation
      - ${code}/report
      - plugins
      - data/findings/${study}
    params:
      - params.yaml:
    outs:
      - reports/${study}/report.html
    metrics:
      - metrics/report/${study}.json: {cache: false}
