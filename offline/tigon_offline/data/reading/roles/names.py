"""The names that columns usually go by."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from tigon_models.errors import InputError


def plain(name: str) -> str:
    """Reduce a name so that `userId`, `User ID` and `USER_ID` are equal."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def words(name: str) -> list[str]:
    """Split a name at punctuation and at camel case: `imageURL` -> image, url."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


@dataclass(frozen=True)
class Role:
    """What a column is for, and its usual names in tiers, the surest first."""

    meaning: str
    flag: str
    tiers: tuple[str, ...]  # each holds plain names, separated by spaces
    header_flag: str = "--header"

    def candidates(self, columns: Sequence[str], given: str | None) -> list[str]:
        if given is not None:
            return named(columns, given)
        ranks = [_rank(column, self.tiers) for column in columns]
        best = min((rank for rank in ranks if rank is not None), default=-1)
        return [column for column, rank in zip(columns, ranks, strict=True) if rank == best]

    def likeliest(self, columns: Sequence[str]) -> str | None:
        """Settle between rivals by depth, then by the order of the usual names."""
        usual = " ".join(self.tiers).split()

        def order(column: str) -> tuple[int, int]:
            name = plain(leaf(column))
            return column.count("."), usual.index(name) if name in usual else 0

        return min(self.candidates(columns, None), key=order, default=None)

    def find(self, columns: Sequence[str], given: str | None, source: str) -> str | None:
        """Return the column with this role, if any. A name that the user gave must exist."""
        found = self.candidates(columns, given)
        if len(found) > 1:
            raise InputError(
                f"{source}: {' and '.join(map(repr, found))} could each be the {self.meaning} "
                f"column; choose with {self.flag}"
            )
        if given is not None and not found:
            raise InputError(
                f"{source}: no column {given!r} ({self.flag}) among {listing(columns)}"
            )
        return found[0] if found else None

    def require(self, columns: Sequence[str], given: str | None, source: str) -> str:
        column = self.find(columns, given, source)
        if column is None:
            remedy = ""
            if looks_like_data(columns):
                remedy = f"it seems to have no header row: name its columns with {self.header_flag}"
            elif len(columns) == 1 and re.search(r"\W", columns[0]):
                remedy = "say what separates its columns with --separator"
            raise InputError(
                f"{source}: no {self.meaning} column among {listing(columns) or 'no columns'}; "
                f"{remedy or f'name it with {self.flag}'}"
            )
        return column


@lru_cache(maxsize=4096)
def _rank(column: str, tiers: tuple[str, ...]) -> int | None:
    """How surely the column has the role; lower is surer, and None is not at all."""
    # Exports add to names: `events.user_id`, `Timestamp (UTC)`.
    bare = re.sub(r"^.*\.|\s*[(\[].*$|[_ ](?i:utc|ms)$", "", column)
    # In nested records, the last two steps may be the name: `cart.items.id`.
    inner = re.sub(r"^(?:.*\.)?([^.]*?)s?\.([^.]*)$", r"\1\2", column)
    matches = product(tiers, [f" {plain(name)} " for name in (column, bare, inner)])
    return next((n for n, (tier, name) in enumerate(matches) if name in f" {tier} "), None)


def leaf(name: str) -> str:
    """Return the last step of a dotted name."""
    return name.rpartition(".")[2]


def parent(name: str) -> str:
    """Return a dotted name without its last step."""
    return name.removesuffix(leaf(name))


def looks_like_data(columns: Sequence[str]) -> bool:
    """Whether a header row is likelier to be the first row of a file that has none."""
    pattern = r"[\d\s:/.TZ+-]{5,}|.*://.*"
    return any(re.fullmatch(pattern, name) for name in columns) or any(
        re.match(r"\d+($|::)", name) for name in columns[:1]
    )


def named(columns: Sequence[str], name: str) -> list[str]:
    """Return the columns that a user could mean by `name`."""
    return [name] if name in columns else [c for c in columns if plain(c) == plain(name)]


def listing(values: Sequence[object], limit: int = 12) -> str:
    """Quote the first few values for a one-line message."""
    shown = [repr(text if len(text := str(v)) <= 40 else text[:40] + "…") for v in values[:limit]]
    return ", ".join(shown) + (", …" if len(values) > limit else "")


_ANONYMOUS = (
    "userpseudoid anonymousid anonymoususerid anonid visitorid fullvisitorid cookieid clientid "
    "domainuserid distinctid usertoken guestid browserid deviceid"
)
USER = Role(
    "user",
    "--user-column",
    (
        "userid",
        "user customerid custid customerno customernumber clientid memberid reviewerid buyerid "
        "shopperid userkey userno useridx uid",
        "customer client member visitorid visitor accountid profileid personid username "
        "userpseudoid distinctid anonymousid",
        "email customeremail useremail",
        "sessionid session usersession",
        "usertoken authenticatedusertoken customerkey contactid entityid billingemail buyeremail "
        "emailaddress",
        _ANONYMOUS,
    ),
)
# Columns that can say who a row without a user is. Only the first tier's last beyond a visit.
ANONYMOUS = Role(
    "anonymous ID",
    "--anonymous-column",
    (
        _ANONYMOUS,
        "email customeremail useremail billingemail buyeremail emailaddress",
        "sessionid session usersession",
    ),
)
ITEM = Role(
    "item",
    "--item-column",
    (
        "itemid",
        "productid parentasin sku skuid productsku itemsku lineitemsku stockcode productcode "
        "itemcode itemno itemnumber itemkey itemidx productno productnumber articleid movieid "
        "bookid trackid songid videoid contentid businessid gameid recipeid listingid iid",
        "asin variantid variantsku isbn ean gtin upc",
        "objectid targetentityid goodsid offerid merchantsku sellersku productref partnumber",
        "item product article movie",
    ),
)
CATALOGUE_ID = Role(
    "item ID",
    "--catalogue-id-column",
    (*ITEM.tiers[:2], "id", *ITEM.tiers[2:]),
    "--catalogue-header",
)
TIME = Role(
    "time",
    "--time-column",
    (
        "timestamp",
        "eventtime eventtimestamp eventts eventdatetime datetime ts unixtime unixtimestamp "
        "unixreviewtime epoch occurredat",
        "time date eventdate invoicedate orderdate ordertime orderedat purchasedate purchasetime "
        "purchasedat transactiondate transactiontime interactiontime clicktime viewedat ratedat "
        "tdat watcheddate datewatched watchdate watchedat watchedon viewdate vieweddate dateviewed "
        "playedat playdate dateplayed listenedat dateread readdate visitdate visitedat daterated "
        "ratingdate datepurchased clickedat",
        "createdat created createdon createddate datecreated reviewtime reviewdate day when",
        "derivedtstamp collectortstamp originaltimestamp clienteventtime purchasetimestamp "
        "orderpurchasetimestamp ordercreatedat dateadded datecreatedgmt processedat paidat sentat "
        "receivedat",
    ),
)
EVENT_TYPE = Role(
    "event type",
    "--event-type-column",
    (
        "eventtype",
        "event eventname action actiontype interactiontype behavior behaviour behaviortype "
        "feedbacktype",
        "type interaction activity",
    ),
)
QUANTITY = Role(
    "quantity",
    "--quantity-column",
    (
        "quantity qty",
        "lineitemquantity itemquantity productquantity orderquantity orderqty quantityordered "
        "qtyordered quantitypurchased productqty units",
    ),
)
VALUE = Role(
    "value",
    "--value-column",
    (
        "value eventvalue",
        "linetotal linevalue lineamount rowtotal itemtotal itemrevenue salesvalue",
        "revenue amount sales",
    ),
)
UNIT_PRICE = Role("unit price", VALUE.flag, ("unitprice lineitemprice itemprice", "price"))
ORDER = Role(
    "order ID",
    "--order-column",
    (
        "orderid",
        "ordernumber orderno ordernum invoiceno invoiceid invoicenumber invoice basketid receiptid",
        "transactionid purchaseid checkoutid order basket",
        "ordername orderreference orderref incrementid receiptno receiptnumber",
    ),
)
RATING = Role(
    "rating",
    "--rating-column",
    (
        "userrating myrating yourrating customerrating reviewrating",
        "rating",
        "ratings ratingvalue stars starrating overall reviewscore reviewstars bookrating "
        "movierating thumbs thumb thumbsup vote votedup",
        "score userscore myscore liked isliked recommended isrecommended feedback",
    ),
)
STATUS = Role("order status", "--status-column", ())
USER_AGENT = Role(
    "user agent",
    "--user-agent-column",
    (
        "useragent httpuseragent useragentstring csuseragent clientuseragent contextuseragent "
        "rawuseragent useragentoriginal requestuseragent browseruseragent",
        "ua uastring agent",
        "browser browsername",
    ),
)
BOT_FLAG = Role("crawler flag", USER_AGENT.flag, ("isbot bot iscrawler isrobot isspider",))
CLICKED = Role("click flag", EVENT_TYPE.flag, ("clicked isclick isclicked wasclicked click clk",))
OTHER_TYPE = Role(
    EVENT_TYPE.meaning,
    EVENT_TYPE.flag,
    (
        "eventkind eventaction activitytype transactiontype saletype salekind ordertype linetype "
        "recordtype reaction feedback verb kind",
    ),
)
GROUP = Role(
    "variant group",
    "--group-column",
    (
        "itemgroupid variantgroupid variantgroup",
        "parentid parentsku parentasin parentproductid parentitemid parentcode postparent parent",
        "productgroupid groupid styleid stylecode stylenumber masterid mastersku masterproductid",
        "productid productcode handle producthandle",
    ),
)
EMBEDDING = Role("embedding", "--embedding-column", ("embedding", "embeddings itemembedding"))
FLAGS = {"catalogue ID": CATALOGUE_ID.flag} | {
    role.meaning: role.flag
    for role in (
        USER,
        ANONYMOUS,
        ITEM,
        TIME,
        EVENT_TYPE,
        QUANTITY,
        VALUE,
        UNIT_PRICE,
        ORDER,
        RATING,
        STATUS,
        USER_AGENT,
        GROUP,
        EMBEDDING,
    )
}
