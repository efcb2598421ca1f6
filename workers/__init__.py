"""Work off the request path: folds, rebuilds and indexes, run by Celery."""
