"""Looking at a store as its superuser can: by pg_dump, and past its triggers."""

import base64
import json
import subprocess
from urllib.parse import quote

import psycopg


def dump(postgres, url, *options):
    command = [postgres.programs / "pg_dump", "--no-owner", "--no-privileges", *options, url]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode()


def load(postgres, url, sql):
    command = [postgres.programs / "psql", "-qX", "-v", "ON_ERROR_STOP=1", url]
    subprocess.run(command, input=sql.encode(), stdout=subprocess.DEVNULL, check=True)


def tamper(url, *statements):
    with psycopg.connect(url) as conn:
        conn.execute("SET session_replication_role = replica")
        for statement in statements:
            conn.execute(statement)


def query(url, sql, *params):
    with psycopg.connect(url) as conn:
        return conn.execute(sql, params or None).fetchall()


def traces(text, haystack):
    """The encodings of `text` that `haystack` holds, in any letter case."""
    forms = {text, json.dumps(text)[1:-1].replace("\\", "\\\\"), quote(text), text.encode("utf-16-le").hex()}
    for spelled in (text.encode(), text.lower().encode(), text.upper().encode()):
        forms.add(spelled.hex())
        forms.update(base64.b64encode(b"..."[:shift] + spelled).decode()[4:-4] for shift in range(3))
    haystack = haystack.lower()
    return sorted(form for form in forms if form.lower() in haystack)
