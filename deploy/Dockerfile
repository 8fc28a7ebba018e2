# From the repository's root:
#   docker build -f deploy/Dockerfile -t msr-batch .
#   docker build -f deploy/Dockerfile -t msr-batch:gpu --build-arg GPU=yes .
FROM python:3.14-slim
ARG GPU=""

# rasterio's wheel links to expat, which the slim image lacks.
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md /src/
COPY msr_batch /src/msr_batch
RUN pip install --no-cache-dir /src
# 1.26 is the last for CUDA 12. Later ones need CUDA 13, and so a newer driver on the host.
RUN if [ -n "$GPU" ]; then \
        pip uninstall -y onnxruntime && pip install --no-cache-dir "onnxruntime-gpu[cuda,cudnn]==1.26.0"; \
    fi
RUN useradd --create-home --uid 1000 msr

USER 1000
WORKDIR /home/msr
CMD ["msr-batch", "--help"]
