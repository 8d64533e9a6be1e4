"""The same backend as backend.js, for gunicorn's blocking workers."""
import time


def app(environ, start_response):
    start = time.perf_counter()
    time.sleep(float(environ["PATH_INFO"][1:]) / 1000)
    body = str(1000 * (time.perf_counter() - start)).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
