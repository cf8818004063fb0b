#include <cudnn_frontend.h>

bool can_describe_a_graph() {
    cudnn_frontend::graph::Graph graph;
    return graph.tensor(cudnn_frontend::graph::Tensor_attributes().set_name("x")) != nullptr;
}
