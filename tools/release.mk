# The targets that build and publish a release. .github/workflows/release.yaml runs them.
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"$$/\1/p' sidecar/__init__.py)
DIST ?= dist
# The image's name without its tag. A registry accepts only lower case, and GitHub allows both.
REPOSITORY ?= muster
IMAGE_NAME = $(shell printf %s '$(REPOSITORY)' | tr A-Z a-z)
PLATFORMS ?= linux/amd64,linux/arm64
IMAGE_FLAGS = --tag $(IMAGE_NAME):$(VERSION) \
	$(if $(SOURCE_URL),--label org.opencontainers.image.source=$(SOURCE_URL))

.PHONY: check-tag package chart notes image release-files publish

check-tag:
	@test '$(TAG)' = 'v$(VERSION)' || \
		{ echo "the tag is '$(TAG)', but this is version $(VERSION); use v$(VERSION)" >&2; exit 1; }

package: $(VENV)/.dev
	$(BIN)/python -m build --outdir $(DIST) .

# The packaged chart uses this release's image by default. The chart in the source has no default.
chart:
	rm -rf $(DIST)/chart && mkdir -p $(DIST) && cp -R helm/muster $(DIST)/chart
	sed 's|^  image: ""$$|  image: $(IMAGE_NAME):$(VERSION)|' helm/muster/values.yaml \
		> $(DIST)/chart/values.yaml
	helm lint --quiet --kube-version 1.29.0 $(DIST)/chart
	helm package --destination $(DIST) $(DIST)/chart
	rm -rf $(DIST)/chart

notes:
	mkdir -p $(DIST)
	awk '/^## / { wanted = ($$2 == "$(VERSION)"); next } wanted' CHANGELOG.md > $(DIST)/notes.md
	@test -s $(DIST)/notes.md || { echo "CHANGELOG.md has no section for $(VERSION)" >&2; exit 1; }

image:
	docker build $(IMAGE_FLAGS) .

release-files: check-tag notes package chart

publish: release-files
	docker buildx build --platform $(PLATFORMS) $(IMAGE_FLAGS) --push .
	helm push $(DIST)/muster-$(VERSION).tgz oci://$(IMAGE_NAME)/charts
	gh release create $(TAG) --verify-tag --title 'Muster $(VERSION)' --notes-file $(DIST)/notes.md \
		$(DIST)/muster_sidecar-$(VERSION)* $(DIST)/muster-$(VERSION).tgz
