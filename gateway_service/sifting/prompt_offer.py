"""`inject: prompt`: each tool is defined in the turn that first needs it, and called through one fixed tool."""

from collections import defaultdict
from collections.abc import Iterable

from gateway_service import wire
from gateway_service.chat.messages import arguments_text, calls_of, is_function, name_of, with_calls, with_function
from gateway_service.sifting import finder
from gateway_service.sifting.offer import FOUND, Offer
from toolsift.tools import Json, Tool

_DESCRIPTION = "Call a tool that is defined in a <tools> block of the conversation."
_PARAMETERS = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": True}},
    "required": ["name", "arguments"],
}


class PromptOffer(Offer):
    def fit(self, precious: Iterable[str]) -> None:
        """Providers limit only the tools that are declared."""

    def compose(self, body: Json, messages: list[Json]) -> Json:
        joined: defaultdict[int, list[Json]] = defaultdict(list)
        places = {name: at for name, at in self.block.places.items() if not self.is_native(name)}
        for name, at in sorted(places.items()):
            joined[at].append(self.toolbox.definition(name)["function"])
        if self._has_more:
            first_turn = next((at for at, message in enumerate(messages) if message["role"] == "user"), 0)
            at = first_turn if self.toolbox.sifts_own else min(set(joined) - {FOUND}, default=first_turn)
            joined[at].append(self._finder["function"])
        defined = (self._defining(message, joined.get(at)) for at, message in enumerate(messages))
        return super().compose(body, [self._dispatching(message) for message in defined])

    def is_native(self, name: str) -> bool:
        """A `tool_choice` can name only a declared tool."""
        ours = self.toolbox.is_siftable(name) or name == self.toolbox.finder_name
        return not ours or name in self.named

    def as_native(self, call: Json) -> Json:
        if name_of(call) != self.toolbox.dispatcher_name or not is_function(call):
            return call
        match _parsed(call["function"]["arguments"]):
            case {"name": str(name), **rest}:
                return with_function(call, name, arguments_text(rest.get("arguments", rest)) or "{}")
        return call

    def _shown(self, name: str) -> object:
        return self.toolbox.definition(name)["function"]

    @property
    def _has_more(self) -> bool:
        """Unlike the declared finder, this one stays once every tool is defined: dropping it would change a turn."""
        return self.has_finder or len(set(self.block.places.values())) > 1

    @property
    def _finder(self) -> Json:
        return finder.definition(self.toolbox, self.toolbox.own if self.toolbox.sifts_own else ())

    def _declared_by_us(self) -> list[Json]:
        if not self.toolbox.siftable_count:
            return []
        return [Tool(self.toolbox.dispatcher_name, _DESCRIPTION, _PARAMETERS).to_openai()]

    def _our_tools(self) -> list[Json]:
        return self._declared_by_us() + ([self._finder] if self._has_more else [])

    def _defining(self, message: Json, functions: list[Json] | None) -> Json:
        if not functions:
            return message
        lines = b"\n".join(map(wire.encode, functions)).decode()
        text = f"<tools>\n{lines}\n</tools>\nUse {self.toolbox.dispatcher_name} to call these, if you need them."
        content = message.get("content") or ""
        if isinstance(content, list):
            return message | {"content": [*content, {"type": "text", "text": text}]}
        return message | {"content": f"{content}\n\n{text}"}

    def _dispatching(self, message: Json) -> Json:
        """Show the model its earlier calls as it had to make them."""
        calls = calls_of(message)
        return with_calls(message, [self._dispatched(call) for call in calls]) if calls else message

    def _dispatched(self, call: Json) -> Json:
        if self.is_native(name := name_of(call)) or "function" not in call:
            return call
        arguments = wire.encode({"name": name, "arguments": _parsed(arguments_text(call["function"].get("arguments")))})
        return with_function(call, self.toolbox.dispatcher_name, arguments.decode())


def _parsed(arguments: str) -> object:
    try:
        return wire.decode(arguments)
    except ValueError:
        return arguments
