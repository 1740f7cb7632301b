"""What `toolsift demo` runs beside the two services: a sample API and a small local LLM."""
