# For .github/workflows/ in your agent's repository, whose evals/ folder holds triage.toml,
# hard-cases.jsonl (from `triage export --format regression`) and baseline.json (from `--baseline`).
name: Agent consistency
on: pull_request
permissions:
  contents: read
jobs:
  evaluate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      # List Grayzone there by the address of your copy. `triage` on PyPI is another project.
      - run: pip install -r requirements.txt
      - run: >-
          triage --workspace evals eval evals/hard-cases.jsonl
          --against evals/baseline.json --no-regression --max-flip-rate 0.1
          --junit results/junit.xml --report results/report.html --summary "$GITHUB_STEP_SUMMARY"
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: evaluation
          path: results/
