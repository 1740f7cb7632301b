"""The parts of the OpenAPI benchmark that owe nothing to the product: a baseline, a generator and a judge."""
