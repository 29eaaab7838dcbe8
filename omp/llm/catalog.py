"""Which models there are, and which one a selector means."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from omp.base import paths
from omp.base.errors import OmpError
from omp.base.settings.layers import Settings
from omp.llm import matching
from omp.llm.auth.credentials import Credentials
from omp.llm.providers import ANY_SERVER, OWN_SERVER, Facts, Provider, built_in, ollama_facts
from omp.llm.request import Model
from omp.llm.settings import FALLBACK_CHAINS, ROLES, THINKING

PROBE_SECONDS = 2  # for a usual port, on which nobody said that there is a server
NO_MODEL = (
    "No model is set up. Export ANTHROPIC_API_KEY, OPENAI_API_KEY or such, or run `omp models login`.\n"
    "For a local model, start Ollama, set OPENAI_BASE_URL, run `omp models serve`, or write {path}."
)


class NoModel(OmpError):
    """There is no key, no server and no declared model."""


class ServerDown(OmpError):
    """The model is not gone: its server is only not running now."""


class Catalog:
    """Looks no further than it must: at declared models, then hosted providers, then servers."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.credentials = Credentials(settings)
        self.problems: list[str] = []
        self.announcement = ""
        """Says which default omp chose, if nobody had."""
        self.disabled: dict[str, str] = {}
        self.unreachable: dict[str, OmpError] = {}
        self._built_in = built_in()
        self._written: dict[str, Provider] = {}
        for path in filter(os.path.exists, _files(settings)):
            self._read(path)
        every = self._written | self._built_in | self._written  # the user's come first, and win
        self.providers = {name: every[name] for name in every if name not in self.disabled}
        self._served: dict[str, list[Model]] = {}
        self._windows: dict[str, int] = {}
        self._named_clouds: set[str] = set()

    @property
    def models(self) -> list[Model]:
        """Those known without asking any server, and those that `discover` found."""
        return [model for provider in self.providers.values() for model in self.models_of(provider)]

    def models_of(self, provider: Provider) -> list[Model]:
        models = {id: self._named(provider, id) for id in provider.declared}
        others = self._served.get(provider.name, [])
        if provider.prices and self.is_set_up(provider):
            from omp.llm import hosted

            others = [provider.model(facts) for facts in hosted.offered(provider)]
        return [*models.values(), *(model for model in others if model.id not in models)]

    def is_set_up(self, provider: Provider) -> bool:
        """Whether the user did anything to get this provider."""
        if provider.name in self._written or provider.server == ANY_SERVER:
            return True
        if provider.name in self._named_clouds:  # having a cloud's credentials is no wish to use its models
            return True
        if provider.server:
            return provider.url_variable in os.environ or provider.name in self._served
        return bool(provider.base_url) and self.credentials.has_key(provider.model())

    async def discover(self, *names: str) -> None:
        """Ask the named servers, or all, which models they have now."""
        await self.credentials.consult_broker()
        self._notice_served()
        servers = [p for p in self.providers.values() if p.server and (not names or p.name in names)]
        await asyncio.gather(*map(self._ask, servers))

    async def resolve(self, selector: str) -> Model:
        """The model that `provider/id`, an id, part of one or `@role` names, perhaps with `:thinking`."""
        name, level = self._expanded(selector.strip())
        try:
            model = await self._find(name) if name else await self._first()
        except matching.UnknownModel as error:
            if not selector.startswith("@"):
                raise
            raise OmpError(f"{error} It comes from modelRoles; `omp models use` changes that.") from None
        return replace(model, thinking=level or self._settings[THINKING])

    async def for_role(self, role: str, fallback: Model | None = None) -> Model:
        """The model set for a role; else `fallback`, the default model, or the first there is."""
        if fallback and not self._settings[ROLES[role]]:
            return fallback
        return await self.resolve(f"@{role}")

    async def fallbacks(self, model: Model) -> list[str]:
        """The selectors that `retry.fallbackChains` gives for a model; `default` covers any."""
        chains = self._settings[FALLBACK_CHAINS]
        for key in (model.selector, model.id, f"{model.provider}/*"):
            if key in chains:
                return chains[key]
        for role in ROLES:
            with suppress(OmpError):
                if role in chains and (await self.for_role(role)).selector == model.selector:
                    return chains[role]
        return chains.get("default", [])

    async def settled(self, model: Model) -> Model:
        """The model with its real window, which Ollama and LM Studio tell only once it is loaded."""
        if not model.window_is_guess:
            return model
        if model.selector not in self._windows:
            from omp.llm import discovery

            try:
                key = await self.credentials.choose(model, "")
                async with discovery.connected(model, key, discovery.LOADING_SECONDS) as link:
                    window = await discovery.loaded_window(link, model)
            except OmpError:
                return model  # the request itself will say what is wrong
            self._windows[model.selector] = window or model.context_window
        return replace(model, context_window=self._windows[model.selector], window_is_guess=False)

    async def loaded_window(self, model: Model) -> int | None:
        """The window that a self-hosted model's server reports, whatever `models.yml` says."""
        from omp.llm import discovery

        if not self.providers[model.provider].prices:
            with suppress(OmpError):
                async with discovery.connected(model, await self.credentials.choose(model, "")) as link:
                    for facts in await discovery.served_models(link, ANY_SERVER):
                        if facts.id in (model.id, f"{model.id}:latest") and not facts.window_is_guess:
                            return facts.context_window
        return None

    def _read(self, path: Path) -> None:
        from omp.llm.modelsfile import ModelsFile

        file = ModelsFile(path, self._built_in)
        self.problems += [*file.warnings, *file.disabled.values()]
        taken = self._written.keys() | self.disabled.keys()
        self._written |= {name: provider for name, provider in file.providers.items() if name not in taken}
        self.disabled |= {name: problem for name, problem in file.disabled.items() if name not in taken}

    def _notice_served(self) -> None:
        from omp.llm import llama_server

        if OWN_SERVER not in self._written and (own := llama_server.running()):
            self.providers = {**self._written, OWN_SERVER: own, **self.providers} | {OWN_SERVER: own}

    async def _ask(self, provider: Provider) -> None:
        from omp.llm import discovery

        seconds = discovery.LISTING_SECONDS if self.is_set_up(provider) else PROBE_SECONDS
        try:
            key = await self.credentials.choose(provider.model(), "")
            async with discovery.connected(provider.model(), key, seconds) as link:
                found = await discovery.served_models(link, provider.server or ANY_SERVER)
            self._served[provider.name] = [self._model(provider, facts) for facts in found]
            self.unreachable.pop(provider.name, None)
        except OmpError as error:
            self._served.pop(provider.name, None)
            self.unreachable[provider.name] = error

    def _named(self, provider: Provider, id: str) -> Model:
        """A provider's model, whether or not any listing has it."""
        written = provider.overrides.get(id, Facts(id))
        if provider.prices:
            from omp.llm import hosted

            return provider.model(hosted.look_up(provider, id))
        return self._model(provider, ollama_facts(id) if provider.server == "ollama" else written)

    def _model(self, provider: Provider, facts: Facts) -> Model:
        """A model that no catalogue lists. It may yet be a well-known one, or at a well-known address."""
        hosted = (each for each in self._built_in.values() if each.prices and not each.moved)
        seller = next((each for each in hosted if each.base_url == provider.base_url), None)
        if seller or any(name in facts.id for name in ("claude", "gpt-", "gemini", "grok")):
            from omp.llm import abilities

            if seller:
                facts = facts.over(abilities.with_output_limit(seller, abilities.of_hosted(seller, facts.id)))
            else:
                facts = facts.over(abilities.behind_gateway(facts.id, provider.model(facts).api))
        return provider.model(facts)

    def _expanded(self, selector: str) -> tuple[str, str]:
        """The selector without its thinking level and with roles looked up, and that level."""
        level = ""
        for _ in range(len(ROLES) + 2):
            name, colon, suffix = selector.rpartition(":")
            if colon and suffix in THINKING.choices and not self._declared(selector):
                selector = name
                level = level or suffix
            if not selector.startswith("@") and selector != "*":
                return selector, level
            role = selector[1:] or "default"
            if role not in ROLES:
                raise OmpError(f"There is no role `{role}`. The roles are {', '.join(ROLES)}.")
            selector = self._settings[ROLES[role]]
            if not selector and role != "default":
                selector = "@default"
        raise OmpError("The model roles refer to each other in a circle. Set one of them to a model.")

    def _declared(self, name: str) -> Model | None:
        for provider in self._written.values():
            for id in provider.declared:
                if name in (id, f"{provider.name}/{id}"):
                    return self._named(provider, id)
        return None

    async def _first(self) -> Model:
        usable = (p for p in self._written.values() if p.declared and not self.credentials.missing(p.model()))
        if declaring := next(usable, None) or next((p for p in self._written.values() if p.declared), None):
            return self._named(declaring, declaring.declared[0])
        await self.credentials.consult_broker()
        if self.credentials.broker_problem:  # the default would be whatever else happens to be there
            raise OmpError(f"{self.credentials.broker_problem} To go on without it, name a model with -m.")
        self._notice_served()
        for provider in self.providers.values():
            named = provider.name in self._written or provider.server == ANY_SERVER
            if provider.server and provider.name not in self._served | self.unreachable:
                alone = named or provider.name == OWN_SERVER  # the usual ports are probed all at once
                await (self.discover(provider.name) if alone else self.discover())
            # Work that was meant for a named server must not go to some other provider instead.
            if named and provider.name in self.unreachable:
                raise OmpError(
                    f"Cannot list the models of {provider.name}. {self.unreachable[provider.name]}"
                )
            lacks_key = provider.auth == "required" and not self.credentials.has_key(provider.model())
            if not lacks_key and (model := self._default_of(provider)):
                self.announcement = f"Using {model.selector}. `omp models use` sets another default."
                return model
        raise self.nothing_there()

    def _default_of(self, provider: Provider) -> Model | None:
        if provider.declared:
            return self._named(provider, provider.declared[0])
        if not self.is_set_up(provider):
            return None
        from omp.llm import hosted

        if provider.prices:
            return next(map(provider.model, hosted.offered(provider)), None)
        models = self.models_of(provider)
        return min(models, key=lambda model: not hosted.is_for_chat(model.id), default=None)

    def nothing_there(self) -> OmpError:
        if self.credentials.broker_problem:
            return OmpError(self.credentials.broker_problem)
        if self.problems:
            return OmpError("\n".join(self.problems))
        if (azure := self.providers.get("azure")) and self.credentials.has_key(azure.model()):
            return OmpError(f"Azure also needs its address. Export {azure.url_variable}.")
        return NoModel(NO_MODEL.format(path=paths.display(paths.home() / "models.yml")))

    async def _find(self, name: str) -> Model:
        if model := self._declared(name):
            return model
        await self.credentials.consult_broker()
        prefix, slash, id = name.partition("/")
        if prefix in self.disabled:
            raise OmpError(self.disabled[prefix])
        if prefix == OWN_SERVER:
            self._notice_served()
            if prefix not in self.providers:
                raise ServerDown("No local model is being served. Start one with `omp models serve`.")
        provider = self.providers.get(prefix)
        if provider and provider.cloud:
            self._named_clouds.add(prefix)
        # `openai/gpt-oss-120b` is also a whole id, at providers other than OpenAI.
        if provider and (self.is_set_up(provider) or not matching.exact(name, self.models)):
            return await self._find_at(provider, id if slash else "")
        if model := matching.exact(name, self.models):
            return model
        own = [model for model in self.models if self.providers[model.provider].declared]
        if not matching.partial(name, own):
            await self.discover()
        if model := self._best(name, self.models):
            return model
        for model in self.models:  # a dated version of a hosted model
            if self.providers[model.provider].prices and name.startswith(f"{model.id}-2"):
                return self._named(self.providers[model.provider], name)
        compatible = self.providers.get("openai")
        if compatible and compatible.server and not compatible.declared:
            return self._named(compatible, name)
        if not self.models:
            raise self.nothing_there()
        raise matching.unknown(name, self.models)

    async def _find_at(self, provider: Provider, id: str) -> Model:
        if not provider.base_url:
            raise OmpError(f"{provider.name} needs its address. Export {provider.url_variable}.")
        if provider.prices and (problem := self.credentials.missing(provider.model())):
            raise OmpError(problem)
        if provider.server:
            await self.discover(provider.name)
        if not id and (model := self._default_of(provider)):
            return model
        if provider.prices:  # the usual case, which need not build hundreds of models
            from omp.llm import hosted

            if facts := next((facts for facts in hosted.offered(provider) if facts.id == id), None):
                return provider.model(facts)
        models = self.models_of(provider)
        # A gateway may serve more than it lists, and a provider more than the price library knows.
        takes_any_id = provider.prices or provider.server == ANY_SERVER
        looks_whole = takes_any_id and matching.is_whole_id(id, models)
        if model := matching.exact(id, models) or (None if looks_whole else self._best(id, models)):
            return model
        if id and takes_any_id:
            return self._named(provider, id)
        if provider.name in self.unreachable:
            raise ServerDown(f"{provider.name} is not available. {self.unreachable[provider.name]}")
        raise matching.unknown(f"{provider.name}/{id}", models)

    def _best(self, name: str, models: list[Model]) -> Model | None:
        """The only match; of several, the user's own, or the one that its provider recommends."""
        if model := matching.exact(name, models):
            return model
        matches = matching.partial(name, models)
        own = [model for model in matches if model.id in self.providers[model.provider].declared]
        picks = [model for model in matches if model.id in self.providers[model.provider].picks]
        matches = own or picks[:1] or matches
        if len(matches) > 1:
            more = f" and {len(matches) - 6} more" if len(matches) > 6 else ""
            raise OmpError(f"`{name}` could mean {', '.join(model.selector for model in matches[:6])}{more}.")
        return matches[0] if matches else None


def _files(settings: Settings) -> Iterator[Path]:
    if settings.trusted and settings.project.config_dir:
        yield settings.project.config_dir / "models.yml"
    own = paths.home() / "models.yml"
    yield own if own.exists() else paths.original_home() / "models.yml"
