# A run that ends in a draft pull request. The token that pushes stays outside the sandbox.
# The repository must let Actions create pull requests.
# A run that ends at a limit, or is blocked, fails the job and still gets its draft.
on: workflow_dispatch
jobs:
  ralph:
    runs-on: ubuntu-latest
    permissions: { contents: write, pull-requests: write }
    steps:
      - uses: actions/checkout@v4
      - run: pipx install git+URL-OF-THIS-PROJECT
      - run: ralph-sandbox trust --yes   # only on a branch that you control
      - run: ralph-sandbox run --max-time 5h --pr
        env:
          ANTHROPIC_API_KEY: "${{ secrets.ANTHROPIC_API_KEY }}"
          GH_TOKEN: "${{ github.token }}"
