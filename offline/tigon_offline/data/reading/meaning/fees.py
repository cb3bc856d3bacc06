"""Find the items that are likelier fees than products, such as postage."""

import shlex

import polars as pl

from tigon_offline.data.dataset import Catalogue
from tigon_offline.data.reading.findings import count_of
from tigon_offline.data.reading.roles.catalogue import is_prose, is_title
from tigon_offline.data.reading.roles.names import listing

_FEE = (
    "postage|shipping|carriage|freight|delivery|handling|fees?|charges?|surcharge|commission"
    "|discount|coupon|adjust(?:ment)?|rounding|tax|vat|gratuity|deposit|samples|versand(?:kosten)?"
    "|porto|rabatt|pfand|frais|livraison|env[ií]o"
)
_BESIDE = (
    "and|on|of|de|port|standard|express|next|day|free|flat|rate|international|cash|bank|card|credit"
    "|payment|service|sales|order|manual|packing|packaging|costs?|protection|insurance|bad|debt"
    "|code|dotcom|amazon|dhl|ups|fedex"
)
# A fee's name has no other words, which tells it from "Postage stamp album".
_FEE_NAME = (
    rf"^(?:(?:{_BESIDE}) )*(?:{_FEE})(?: (?:{_FEE}|{_BESIDE}))*$"
    r"|^\w+ (?:fees?|charges|surcharge|commission|postage)$|^(?:manual|tip|gift wrap(?:ping)?)$"
)
_MOST = 50


def likely_fees(catalogue: Catalogue) -> dict[str, str]:
    """Return their names by ID. An item without a title goes by its ID."""
    frame = catalogue.attributes
    texts = [column.name for column in frame if column.dtype == pl.String]
    titles = [*filter(is_title, texts), *filter(is_prose, texts)]
    names = frame[titles[0]].fill_null(catalogue.item_ids) if titles else catalogue.item_ids
    rows = names.str.contains(f"(?i){_FEE}|manual|tip|wrap").arg_true()
    if rows.is_empty():
        return {}
    spelled = names.gather(rows).str.to_lowercase().str.replace_all(r"[\W_]+", " ")
    rows = rows.filter(spelled.str.strip_chars().str.contains(_FEE_NAME)).head(_MOST)
    return dict(zip(catalogue.item_ids.gather(rows), names.gather(rows), strict=True))


def fees_warning(fees: dict[str, str]) -> str:
    return (
        f"{count_of(len(fees), 'item')} may be fees, and would be recommended like products "
        f"({listing(list(fees.values()))}); to keep them out, give --exclude-item "
        f"{shlex.quote(','.join(fees))}"
    )
