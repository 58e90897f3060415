paths:
  .github/workflows/release.yml:
    ignore:
      # GitHub has had this key since May 2026, and actionlint 1.7.12 lacks it.
      - 'unexpected key "queue" for "concurrency" section'
