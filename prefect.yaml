# `railfast deploy` serves these. The first four take `study`, `models` and `seeds`, which override
# params.yaml for that run, and bring the pipeline up to `stage`. What is up to date is skipped.
name: railfast

deployments:
  - name: pipeline
    entrypoint: flows.deployments.reproduce
    schedules:
      - cron: "0 2 * * *"
        active: false  # true: each night, retrain if photos were added or changed

  - name: tune
    entrypoint: flows.deployments.reproduce
    parameters: {stage: tune}

  - name: train
    entrypoint: flows.deployments.reproduce
    parameters: {stage: train}

  - name: evaluate
    entrypoint: flows.deployments.reproduce
    parameters: {stage: report}

  - name: batch
    entrypoint: flows.deployments.inspection
