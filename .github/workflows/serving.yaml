# The serving tests against TF Serving's official image, and the builds of our images.
name: serving

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  official-image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install --constraint constraints.txt --editable ".[dev]"
      - name: Run the serving tests in containers of the official image
        run: pytest tests/serving
        env:
          NORMDNN_TEST_DOCKER: "1"

  images:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Check the Dockerfiles
        run: |
          docker build --check -f docker/serving.Dockerfile docker
          docker build --check -f docker/serving.Dockerfile --build-arg DEVICE=gpu docker
          docker build --check -f docker/pipeline.Dockerfile .
      - run: docker build --platform linux/amd64 -f docker/pipeline.Dockerfile -t normdnn-pipeline .
      - name: Train in the pipeline image
        run: |
          mkdir work
          seq 5000 | awk 'BEGIN { print "click,site,price" }
            { print (rand() < $1 % 7 / 10) ",s" $1 % 7 "," rand() }' > work/log.csv
          docker run --rm --volume "$PWD/work:/data" --entrypoint normdnn normdnn-pipeline \
            run log.csv --label click --out run
      - name: Serve with compose
        run: |
          EXPORT=$PWD/work/run/export docker compose -f docker/compose.yaml --profile metrics \
            up --build --wait
          curl --fail-with-body http://127.0.0.1:8501/v1/models/ctr:predict \
            --data '{"instances": [{"site": "s3", "price": 0.5}]}'
          curl --fail --silent http://127.0.0.1:8501/monitoring/prometheus/metrics |
            grep serving:request_count
