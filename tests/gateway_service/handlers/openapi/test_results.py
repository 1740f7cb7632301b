"""What the model reads after a call."""

import gzip
import json

import pytest
from aiohttp import web

from tests.support.openapi_documents import body, one_operation, record
from tests.support.recording_api import RecordingApi


@pytest.fixture
def result_of(load, api):
    async def result_of(respond, method="get", **settings):
        api.routes["/things"] = respond
        return await (await load(one_operation(method), **settings)).call("op")

    return result_of


@pytest.mark.parametrize(
    ("response", "content"),
    [
        ({"status": 204}, '{"status":204}'),
        ({"body": "晴れ".encode("shift_jis"), "headers": {"Content-Type": "text/plain; charset=shift_jis"}}, "晴れ"),
        ({"body": b"plain"}, "plain"),
        ({"body": b"[1]", "headers": {"Content-Type": "application/json; charset=utf8mb4"}}, "[1]"),
        (
            {"body": b"\x89PNG\0", "content_type": "image/png"},
            '{"note":"binary data, not shown","content_type":"image/png","bytes":5}',
        ),
        (
            {"body": b"\xff\xfe\xfd"},
            '{"note":"binary data, not shown","content_type":"application/octet-stream","bytes":3}',
        ),
    ],
)
async def test_text_is_decoded_and_anything_else_is_described(result_of, response, content):
    result = await result_of(lambda _: web.Response(**response))
    assert (result.outcome, result.content) == ("ok", content)


async def test_an_error_gives_its_status_and_what_the_service_said(result_of):
    result = await result_of(lambda _: web.json_response({"error": "no such pet"}, status=404))
    assert (result.outcome, result.content) == ("error", 'HTTP 404 Not Found: {"error": "no such pet"}')


async def test_an_endless_json_response_is_cut_and_stays_json(result_of):
    async def endless(request):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        await response.write(b"[")
        while True:
            await response.write(b'{"n":1},' * 1000)

    result = json.loads((await result_of(endless, max_response_bytes=100_000, max_result_chars=500)).content)
    assert result["note"] == "the response was cut after 100000 bytes"
    assert result["start"][0] == {"n": 1}
    assert "more items cut" in result["start"][-1]


async def test_the_cap_counts_decompressed_bytes(result_of):
    bomb = web.Response(
        body=gzip.compress(b"a" * 50_000_000, 1), content_type="text/plain", headers={"Content-Encoding": "gzip"}
    )
    result = await result_of(lambda _: bomb, max_response_bytes=100)
    assert result.content == "[the response was cut after 100 bytes]\n" + "a" * 100


async def test_a_redirect_within_the_origin_is_followed_with_its_body(load, api):
    api.routes["/things"] = lambda _: web.Response(status=307, headers={"Location": "/things/"})
    source = await load(one_operation("post", requestBody=body(record(a={}))))
    assert (await source.call("op", {"a": 1})).outcome == "ok"
    assert [(each.target, each.body) for each in api.received] == [("/things", b'{"a":1}'), ("/things/", b'{"a":1}')]


async def test_a_redirect_to_another_origin_is_not_followed(result_of, other_api):
    result = await result_of(lambda _: web.Response(status=302, headers={"Location": f"{other_api.url}/x?sig=abc"}))
    assert result.content == f"HTTP 302 Found: the redirect was not followed: it leads to {other_api.url}"
    assert other_api.received == []


async def test_a_circle_of_redirects_ends(result_of):
    result = await result_of(lambda _: web.Response(status=302, headers={"Location": "/things"}))
    assert "redirected more than" in result.content


async def test_a_write_whose_connection_is_lost_is_not_sent_again(result_of, api):
    def hang_up(request):
        request.transport.abort()
        return web.Response()

    result = await result_of(hang_up, "delete")
    assert (result.outcome, len(api.received)) == ("error", 1)
    assert "may have taken effect" in result.content


async def test_a_service_that_is_down_is_named_by_its_origin_alone(load):
    async with RecordingApi() as closed:
        source = await load(one_operation(), base_url=f"{closed.url}/private", query={"key": "hush-hush"})
    result = await source.call("op")
    assert (result.outcome, result.content) == ("refused", f"{closed.url} cannot be reached: no connection")


async def test_a_cookie_from_one_call_does_not_travel_with_the_next(load, api):
    api.routes["/things"] = lambda _: web.Response(headers={"Set-Cookie": "session=alice"})
    source = await load(one_operation(), base_url=api.url.replace("127.0.0.1", "localhost"))
    await source.call("op")
    await source.call("op")
    assert "Cookie" not in api.last.headers


async def test_a_write_whose_outcome_cannot_be_fetched_does_not_count_as_not_run(load, api):
    async def accept_and_stop_listening(_):
        await api.stop_listening()
        return web.Response(status=303, headers={"Location": "/things/1", "Connection": "close"})

    api.routes["/things"] = accept_and_stop_listening
    result = await (await load(one_operation("post"))).call("op")
    assert (result.outcome, "may have taken effect" in result.content) == ("error", True)
