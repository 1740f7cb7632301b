import httpx2
import pytest
from openapi_spec_validator import validate

from toolsift_cli.demo.sample_api import sample_tools


@pytest.fixture
def api(sample_api):
    with httpx2.Client(base_url=sample_api.url, trust_env=False) as client:
        yield client


def test_the_document_is_valid_openapi_with_an_operation_for_each_of_the_thirteen_tools(api):
    document = api.get("/openapi.json").json()
    validate(document)
    names = [operation["operationId"] for path in document["paths"].values() for operation in path.values()]
    assert names == [tool.name for tool in sample_tools()]
    assert len(names) == 13


@pytest.mark.parametrize(("name", "result"), [("add", 9.5), ("subtract", 5.5), ("multiply", 15), ("divide", 3.75)])
def test_the_calculator_calculates(api, name, result):
    assert api.get(f"/calc/{name}", params={"a": 7.5, "b": 2}).json() == {"result": result}


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("/calc/divide?a=1&b=0", "cannot divide by zero"),
        ("/calc/multiply?a=1e308&b=10", "not a finite number"),
        ("/calc/add?a=one&b=2", "a: Input should be a valid number"),
        ("/calc/add?a=1", "b: Missing"),
        ("/api/currency?amount=1&from_currency=usd&to_currency=XYZ", "no rate for XYZ"),
        ("/api/translate?text=serendipity&language=French", "phrase book"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(api, url, cause):
    response = api.get(url)
    assert response.status_code == 400
    assert cause in response.json()["error"]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/api/weather?city=東京", "東京"),
        ("/api/currency?amount=2&from_currency=usd&to_currency=JPY", '"result":300,'),
        ("/api/translate?text=Hello!&language=French", "bonjour"),
        ("/api/stock?symbol=aapl", "AAPL"),
        ("/api/calendar", "Team meeting"),
        ("/api/news?topic=chess", "chess"),
        ("/api/contacts?name=dent", "dentist@example.com"),
    ],
)
def test_outside_facts_are_marked_as_sample_data(api, url, expected):
    response = api.get(url)
    assert expected in response.text
    assert response.json()["source"] == "sample data"


def test_mail_goes_to_the_outbox(api):
    mail = {"to": "help@example.com", "subject": "Printer", "body": "It is out of paper."}
    api.post("/api/email", json=mail).raise_for_status()
    assert api.get("/outbox").json()[-1] == mail
