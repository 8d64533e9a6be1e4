FROM node:22-slim AS build
WORKDIR /app
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22-slim AS base
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
# Deployments of envoyproxy/ratelimit run this path.
RUN printf '#!/bin/sh\nexec node /app/dist/cli/main.js envoy "$@"\n' > /bin/ratelimit && chmod +x /bin/ratelimit

# Stands in for envoyproxy/ratelimit. Kubernetes can check runAsNonRoot only for a numeric user.
FROM base AS ratelimit
USER 65532:65532
EXPOSE 8080 8081 6070
ENTRYPOINT []
CMD ["/bin/ratelimit"]

FROM base AS gateway
RUN install -d -o node -g node -m 700 /var/lib/weirgate
ENV WEIRGATE_STATE=/var/lib/weirgate
VOLUME /var/lib/weirgate
USER node
EXPOSE 8080
ENTRYPOINT ["node", "dist/cli/main.js"]
CMD ["serve", "/etc/weirgate/policy.yaml", "--listen", "8080"]
