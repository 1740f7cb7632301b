# One image for both services and the sample API.
FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/venv/bin:$PATH
RUN python -m venv /opt/venv
# PyPI's torch brings gigabytes of CUDA libraries on Linux.
RUN pip install torch --index-url https://download.pytorch.org/whl/cpu
COPY . /source
RUN pip install /source

FROM python:3.11-slim
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH HOME=/home/toolsift
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home toolsift && install -d -o toolsift -g toolsift /home/toolsift/.cache
USER 10001
WORKDIR /home/toolsift
CMD ["toolsift", "--help"]
