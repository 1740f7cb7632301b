"""Which tools a request is offered, and how they are put before the model."""
