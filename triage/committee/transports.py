"""Sends one chat request: by openai to OpenAI-compatible servers, by litellm to the rest."""

import os
from collections.abc import Mapping
from typing import Any, Protocol

import orjson
lazy import openai

from triage.committee.member import CallFailed, api_key
from triage.committee.network import connection_failure, exempt_if_loopback, proxy_for, route
from triage.domain.member_config import MemberConfig

_OPENAI_URL = "https://api.openai.com/v1"
_OLLAMA_URL = "http://localhost:11434"
# As litellm reads them, where that is not just PROVIDER_API_BASE.
_ADDRESS_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "bedrock": ("AWS_BEDROCK_RUNTIME_ENDPOINT",),
    "cohere_chat": ("COHERE_API_BASE",),
    "ollama_chat": ("OLLAMA_API_BASE",),
    "vertex_ai": ("VERTEXAI_API_BASE",),
}
_SIGNING = ("bedrock", "sagemaker", "vertex_ai")


class ProviderError(Exception):
    def __init__(self, status: int, body: str, headers: Mapping[str, str]) -> None:
        self.status, self.body, self.headers = status, body, headers


class Transport(Protocol):
    key: str | None
    destination: str

    async def send(self, messages: Any, parameters: dict[str, Any]) -> dict[str, Any]: ...

    async def close(self) -> None: ...


def open_transport(config: MemberConfig) -> Transport:
    model = config.model or ""
    compatible = model.startswith("openai/") or (config.base_url and "/" not in model)
    return _OpenAI(config) if compatible else _LiteLLM(config)


def _address_variable(provider: str) -> str | None:
    for name in _ADDRESS_VARIABLES.get(provider, (f"{provider.upper()}_API_BASE",)):
        if address := os.environ.get(name, "").strip():
            if not address.startswith(("http://", "https://")):
                raise CallFailed(
                    f"The variable {name} must begin with http:// or https://.", "stop"
                )
            return address
    return None


class _OpenAI:
    def __init__(self, config: MemberConfig) -> None:
        self._model = (config.model or "").removeprefix("openai/")
        base = config.base_url or _address_variable("openai") or _OPENAI_URL
        self._url, self.destination = f"{base.rstrip('/')}/chat/completions", route(base)
        # OPENAI_API_KEY goes with OpenAI's own variables. A `base_url` must name its key.
        self.key = api_key(config.api_key_env or (None if config.base_url else "OPENAI_API_KEY"))
        proxy = proxy_for(base)
        self._client = openai.AsyncOpenAI(
            api_key=self.key or "none",
            base_url=base,
            max_retries=0,
            timeout=config.timeout,
            http_client=openai.DefaultAioHttpClient(
                follow_redirects=False,
                proxy=proxy,
                # Without these, the client would choose a proxy by its own rule.
                mounts=None if proxy else dict.fromkeys(("http://", "https://", "all://")),
            ),
        )

    async def send(self, messages: Any, parameters: dict[str, Any]) -> dict[str, Any]:

        body = orjson.dumps({"model": self._model, "messages": messages, **parameters})
        try:
            # The plain request skips the client's typed models, which cost more than the call.
            raw = await self._client.post(self._url, cast_to=bytes, content=body)
            return dict(orjson.loads(raw))
        except openai.APIStatusError as error:
            raise ProviderError(
                error.status_code, error.response.text, error.response.headers
            ) from None
        except openai.APIConnectionError as error:
            unknown = CallFailed(f"no answer from {self.destination}", "retry")
            raise connection_failure(error, self.destination) or unknown from None
        except ValueError, TypeError:
            raise CallFailed("the server's answer is not JSON", "retry") from None

    async def close(self) -> None:
        await self._client.close()


class _LiteLLM:
    def __init__(self, config: MemberConfig) -> None:
        # Without these, importing it fetches files from GitHub and loads a stray .env.
        os.environ.update(
            LITELLM_OFFLINE_MODE="true",
            LITELLM_LOCAL_MODEL_COST_MAP="true",
            LITELLM_MODE="PRODUCTION",
        )
        import litellm

        litellm.suppress_debug_info = True
        self._litellm, self._config = litellm, config
        self.key = api_key(config.api_key_env)
        try:
            _, provider, _, base = litellm.get_llm_provider(config.model, api_base=config.base_url)
        except litellm.BadRequestError:
            remedy = "Write it as provider/model, and as openai/model for a compatible server."
            raise CallFailed(f"litellm does not know its provider. {remedy}", "stop") from None
        base = config.base_url or base or _address_variable(provider)
        base = base or (_OLLAMA_URL if config.ollama else None)
        self.destination = route(base) if base else f"the public API of {provider}"
        exempt_if_loopback(base or "")
        # A placeholder keeps the provider's key from another server, but would replace a signature.
        self._placeholder = (
            "none" if config.base_url and not provider.startswith(_SIGNING) else None
        )

    async def send(self, messages: Any, parameters: dict[str, Any]) -> dict[str, Any]:
        config = self._config
        try:
            response = await self._litellm.acompletion(
                # `ollama/` would flatten the messages into one, mixing instructions and data.
                model=(config.model or "").replace("ollama/", "ollama_chat/", 1),
                messages=messages,
                api_base=config.base_url,
                api_key=self.key or self._placeholder,
                timeout=config.timeout,
                max_retries=0,
                num_retries=0,
                **parameters,
            )
        # litellm raises classes with no common base, each with a status.
        except Exception as error:
            if failed := connection_failure(error, self.destination):
                raise failed from None
            headers = getattr(error, "litellm_response_headers", None) or {}
            raise ProviderError(getattr(error, "status_code", 500), str(error), headers) from None
        return dict(response.model_dump(warnings=False))

    async def close(self) -> None:
        await self._litellm.close_litellm_async_clients()
