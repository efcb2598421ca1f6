"""Erasure and redaction, each previewed first, their receipts, and legal holds."""

from fastapi import Response

from foldlog.projections.erasure.receipts import Receipt
from foldlog.server.bodies import answer
from foldlog.server.console.visits import Visit, download, page, see
from foldlog.store.errors import NotFound

RECEIPTS = 50


@page("erase", "admin", "internal")
def erase_form(visit: Visit) -> Response:
    return visit.show("erase")


@page("erase", "admin", "internal", method="POST")
def erase(visit: Visit) -> Response:
    log, ticket = visit.access.log, visit.get("ticket")
    reason, dry_run = visit.get("reason"), not visit.get("confirmed")
    with visit.attempt():
        if visit.get("action") == "erase":
            receipt = log.erase(customer=visit.need("customer"), reason=reason, dry_run=dry_run)
        else:
            where = log if ticket is None else log.conversation(ticket)
            receipt = where.redact(visit.need("text"), reason=reason, dry_run=dry_run)
        if dry_run:
            visit.access.audited(f"{receipt.action} preview", ticket)
        elif visit.may("audit") and not receipt.empty:
            return see("receipt", id=receipt.id)
        return visit.show("receipt", receipt=receipt)
    return visit.show("erase")


@page("receipts", "audit", "internal")
def receipts(visit: Visit) -> Response:
    found, skip = _receipts(visit)[::-1], visit.number("skip") or 0
    following = skip + RECEIPTS if found[skip + RECEIPTS :] else None
    return visit.show("receipts", receipts=found[skip : skip + RECEIPTS], following=following)


@page("receipt", "audit", "internal")
def receipt(visit: Visit) -> Response:
    return visit.show("receipt", receipt=_receipt(visit))


@page("receipt/json", "audit", "internal")
def receipt_file(visit: Visit) -> Response:
    found = _receipt(visit)
    return download(answer(found), f"receipt-{found.id}.json")


@page("holds", "audit", "internal")
def holds(visit: Visit) -> Response:
    found = None
    if visit.may("audit"):
        visit.access.audited("holds")
        found = visit.access.log.holds()[::-1]
    return visit.show("holds", holds=found)


@page("holds", "admin", "internal", method="POST")
def change_hold(visit: Visit) -> Response:
    log, reason = visit.access.log, visit.get("reason")
    with visit.attempt():
        if (id := visit.number("release")) is not None:
            log.release(id, reason=reason)
        elif visit.get("on") == "customer":
            log.hold(customer=visit.need("subject"), reason=reason)
        else:
            log.hold(ticket=visit.need("subject"), reason=reason)
        return see("holds", done="placed" if id is None else "released")
    return holds(visit)


def _receipts(visit: Visit) -> list[Receipt]:
    visit.access.audited("receipts")
    return visit.access.log.receipts()


def _receipt(visit: Visit) -> Receipt:
    for found in _receipts(visit):
        if found.id == visit.need("id"):
            return found
    raise NotFound("There is no such receipt. The list of receipts has those that there are.")
