"""One source under one version of its settings."""

from __future__ import annotations

from dataclasses import dataclass, field

from gateway_service.handlers.base import Listing
from gateway_service.handlers.live import LiveHandler
from gateway_service.handlers.settings import SourceSettings
from gateway_service.sources.descriptions import Descriptions
from gateway_service.sources.feed import Feed
from gateway_service.sources.registration import Offer, make_offer


@dataclass(eq=False)
class Source:
    settings: SourceSettings
    descriptions: Descriptions
    feed: Feed
    configured: bool = True
    """False for a live source that only its backends have named."""
    standby: Feed | None = None
    """The feed from before a change of settings, which serves until the new one has listed."""
    offer: Offer = field(default_factory=Offer)
    offered: Listing | None = None

    @property
    def serving(self) -> Feed:
        return self.standby if self.standby and self.feed.listing is None else self.feed

    @property
    def is_deserted(self) -> bool:
        """Whether only backends named it, and all of them have left."""
        handler = self.feed.handler
        return not self.configured and isinstance(handler, LiveHandler) and not handler.has_backends

    def under(self, settings: SourceSettings, descriptions: Descriptions) -> Source:
        """This source's handler, with its connections, under another policy."""
        if self.configured and (self.settings, self.descriptions) == (settings, descriptions):
            return self
        return Source(settings, descriptions, self.feed, standby=self.standby)

    def standby_for(self, settings: SourceSettings) -> Feed | None:
        """The feed that can serve until one with these settings lists. It must run calls as the same party."""
        same = type(self.settings) is type(settings) and self.settings.forward_headers == settings.forward_headers
        return self.serving if same else None

    def updated_offer(self) -> Offer:
        """The same object until the listing changes. Slow after a change, so call it off the event loop."""
        feed = self.serving
        if (listing := feed.listing) is not None and listing is not self.offered:
            self.offer, self.offered = make_offer(listing, self.settings, self.descriptions, feed.slots), listing
        return self.offer
