echo "NVIDIA's licence applies to your use of cuDNN: https://docs.nvidia.com/deeplearning/cudnn/sla/" >> "$PREFIX/.messages.txt"
