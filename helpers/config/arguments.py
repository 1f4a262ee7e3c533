"""Which of a server's arguments can change its tokens, and which are secret."""

import re
from pathlib import Path

from helpers.redaction import HIDDEN, SECRET_NAME, redacted

# Flags that say where and how fast a server works, and change no token.
NEUTRAL_FLAG = re.compile(
    r"--(no-|disable-|enable-)?("
    r"host|port|uds|ssl-.*|api-key(-file)?|hf-token|(.*-)?logs?(-.*)?|verbose|verbosity"
    r"|quiet|metrics|(web)?ui|(.*-)?timeout(-.*)?|delay|served-model-name|alias"
    r"|download-dir|threads(-.*)?|parallel|.*-parallel-size|gpu-memory-utilization"
    r"|kv-cache-memory-bytes|swap-space|max-num-.*|max-model-len|ctx-size|u?batch-size"
    r"|cont-batching|enforce-eager|prefix-caching|chunked-prefill|(n-)?gpu-layers|mmap"
    r")|-(v|t|c|b|ub|np|ngl|tp)"
)
# Options that only spell out what the traces' key, or the study, assumes of any server.
NEUTRAL_OPTION = re.compile(
    r"(\S+ )?\{\w+\}|(--model|-m) (\S+/)?\{model\}\.gguf|--generation-config vllm"
    r"|--load-format (safetensors|auto)|--cache-type-[kv] f32"
)


def _options(arguments: list[str]) -> list[list[str]]:
    """Each flag with its values, after any words that stand before the first flag.

    Secrets are blanked, and an absolute path is cut to its last part.
    """
    options: list[list[str]] = [[]]
    for argument in arguments:
        if re.match(r"--?[A-Za-z]", argument):
            flag, *values = argument.split("=", 1)
            options.append([flag.replace("_", "-"), *values])
        else:
            options[-1].append(argument)
    public = []
    for option in filter(None, options):
        words = [
            Path(word).name if Path(word).is_absolute() else word for word in option
        ]
        if re.fullmatch(SECRET_NAME, words[0], re.IGNORECASE):
            words[1:] = [HIDDEN]
        public.append(list(map(redacted, words)))
    return public


def public_arguments(arguments: list[str]) -> list[str]:
    """A server's arguments with no secret and no path of this machine."""
    return [word for option in _options(arguments) for word in option]


def token_arguments(arguments: list[str]) -> str:
    """The options that can change a server's tokens, as they stand in a label.

    An option counts unless it is known to be harmless.
    """
    found = {
        " ".join(option)
        for option in _options(arguments)
        if not NEUTRAL_FLAG.fullmatch(option[0])
    }
    return " ".join(
        sorted(each for each in found if not NEUTRAL_OPTION.fullmatch(each))
    )
