#!/bin/sh
# Runs these tests where only loopback exists, so that no client can reach a hosted provider.
set -eu

if [ ! -f "${LLM_MODEL:-}/model.safetensors" ] || ! command -v ollama >/dev/null || ! command -v llama-server >/dev/null; then
  echo 'These tests need ollama and llama-server on the PATH, and a model in LLM_MODEL. See docs/guides/connect-llm-clients.md.' >&2
  exit 1
fi

npm ci --prefix test/peers/llm --prefer-offline
exec unshare --map-root-user --net sh -c \
  'ip link set lo up && exec vitest run --mode llm --no-file-parallelism "$@"' sh "$@"
