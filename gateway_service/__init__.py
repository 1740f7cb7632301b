"""The gateway: injects selected tools into LLM requests and runs the calls that come back."""
