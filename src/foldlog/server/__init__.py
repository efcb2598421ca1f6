"""The HTTP service: the API, the console and the webhook receiver. `app.create_app` puts them together."""
