upstream:
  base_url: ${LLM_URL:-http://127.0.0.1:11434/v1}
  api_key: ${LLM_KEY:-}
max_rounds: 4
sources:
  - name: tasks
    live: true
    writes: run
    # Tells the tool which message a call is for. The application sets it, so the model cannot.
    forward_headers: [slack-message]
