import json

import pytest

import foldlog
from foldlog.importers import import_file
from foldlog.store.errors import InvalidInput

SECRET, CARD = "zq-secret-7731", "4111 1111 1111 1111"


def transcript(*texts, id="a"):
    return {"id": id, "customer": "c-1", "messages": [{"role": "user", "content": text} for text in texts]}


def zendesk(*texts):
    comments = [
        {"id": id, "author_id": 5, "public": True, "html_body": f"<p>{text}</p>"}
        for id, text in enumerate(texts)
    ]
    return {"id": 1, "requester_id": 5, "comments": comments}


def everything(desk):
    return repr(
        desk.query("""
            SELECT payload FROM foldlog.events WHERE tenant = %(tenant)s
            UNION ALL SELECT name FROM foldlog.parties WHERE tenant = %(tenant)s
            UNION ALL SELECT name FROM foldlog.conversations WHERE tenant = %(tenant)s
        """)
    )


@pytest.mark.parametrize(("export", "ticket"), [(transcript, "a"), (zendesk, "zendesk:1")])
def test_redacted_text_matches_and_never_comes_back(desk, export, ticket):
    desk.load(export(f"My code is {SECRET}.", "Thanks"))
    desk.log.conversation(ticket).redact(SECRET)
    report = desk.load(export(f"My code is {SECRET}.", "Thanks", "One more thing"))
    assert (report.known, report.changed, report.added) == (2, 0, 1)
    assert SECRET not in everything(desk)
    assert desk.log.verify().ok


@pytest.mark.parametrize(("export", "customer"), [(transcript, "c-1"), (zendesk, "zendesk:5")])
def test_an_erased_customer_never_comes_back(desk, export, customer):
    desk.load(export(SECRET))
    desk.log.erase(customer=customer)
    assert desk.load(export(SECRET, f"Again, {SECRET}")).added == 0
    assert SECRET not in everything(desk)
    assert repr(customer) not in everything(desk)


def test_a_ticket_whose_id_was_erased_is_not_opened_again(desk):
    export = transcript(f"I am {SECRET}", id=f"{SECRET}@home.example")
    desk.load(export)
    desk.log.redact(SECRET)
    assert desk.load(export).added == 0
    assert SECRET not in everything(desk)


def test_card_numbers_are_masked_in_the_text_and_in_the_original(desk, shared_url):
    paths = [desk.write(export(f"Card {CARD}"), export.__name__) for export in (transcript, zendesk)]
    with foldlog.connect(shared_url, tenant=desk.log.tenant, mask_cards=True) as masking:
        assert import_file(masking, *paths).added == 2
        assert import_file(masking, *paths).known == 2
    assert "Card " in everything(desk)
    assert "4111 1111" not in everything(desk)


def test_a_full_export_is_restored_with_its_hashes(desk, log):
    desk.load(transcript("Hello"))
    desk.log.conversation("a").prompt()
    path = desk.write("".join(desk.log.export()), "archive")
    restored = log.for_tenant(desk.log.tenant)
    assert import_file(restored, path, dry_run=True).added > 0
    assert list(restored.search()) == []
    assert import_file(restored, path).formats == ["foldlog"]
    assert list(restored.conversation("a").history()) == list(desk.log.conversation("a").history())
    assert import_file(restored, path).added == 0


def test_an_export_of_one_ticket_is_refused_for_what_it_is(desk):
    desk.load(transcript("Hello"))
    lines = "".join(desk.log.export(ticket="a"))
    assert json.loads(lines.splitlines()[0])["ticket"] == "a"
    with pytest.raises(InvalidInput, match="Only a full export"):
        desk.load(lines)
