import pytest

from tests.support.certificates import Authority
from toolsift.errors import InvalidInputError
from toolsift.network import Address, Tls, bearer_key, is_loopback


@pytest.mark.parametrize(("text", "address"), [("localhost:80", ("localhost", 80)), ("[::1]:0", ("::1", 0))])
def test_an_address_prints_as_it_was_written(text, address):
    assert (Address.parse(text), str(Address.parse(text))) == (address, text)


@pytest.mark.parametrize("text", ["8080", ":8080", "localhost", "localhost:http", "localhost:70000", "http://a:80"])
def test_a_malformed_address_is_refused_with_an_example(text):
    with pytest.raises(InvalidInputError, match="HOST:PORT"):
        Address.parse(text)


def test_only_loopback_addresses_and_localhost_count_as_loopback():
    assert all(map(is_loopback, ["127.0.0.1", "127.8.9.1", "::1", "LocalHost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "localhost.example", "127.0.0.1.example", "selector"]))


@pytest.mark.parametrize(("header", "key"), [("Bearer k", "k"), ("bearer  k ", "k"), ("Basic k", ""), ("k", "")])
def test_the_bearer_scheme_is_read_in_any_case(header, key):
    assert bearer_key(header) == key


def test_tls_files_that_do_not_belong_together_are_named(tmp_path):
    authority = Authority(tmp_path)
    one, other = authority.issue("one"), authority.issue("other")
    with pytest.raises(InvalidInputError, match=r"one\.pem.*other\.key"):
        Tls(one.cert, other.key)
    with pytest.raises(InvalidInputError, match="together"):
        Tls(one.cert)
