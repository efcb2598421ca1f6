FROM python:3.13-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/foldlog UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-default-groups --extra redis --no-install-project
COPY . .
RUN uv sync --locked --no-default-groups --extra redis --no-editable

FROM python:3.13-slim
COPY --from=build /opt/foldlog /opt/foldlog
RUN useradd --uid 10001 --create-home foldlog
USER foldlog
ENV PATH=/opt/foldlog/bin:$PATH PYTHONUNBUFFERED=1
EXPOSE 8000
# With no URL foldlog would make an embedded store, which would vanish with the container.
ENTRYPOINT ["/bin/sh", "-c", ": \"${FOLDLOG_DATABASE_URL:?is not set. Give the container the URL of a PostgreSQL database.}\"; exec foldlog \"$@\"", "foldlog"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
