// The PopART op that runs a stage, and its gradient op. All the work is in ../graph.
//
// Attributes: `stage`, the description; `codelets`, the path of the compiled vertices, in hex since
// PopTorch passes only ASCII; `source`, a hash of the kernels. PopART's executable cache sees
// attributes, but not the files behind an op.
#include <memory>
#include <popart/op.hpp>
#include <popart/opmanager.hpp>
#include <popart/opserialiser.hpp>
#include <popart/popx/opx.hpp>
#include <popart/popx/opxmanager.hpp>
#include <stdexcept>

#include "../graph/passes.hpp"

namespace spikepod {
namespace {

const popart::OperatorIdentifier kStageId = {"ai.spikepod", "Stage", 1};
const popart::OperatorIdentifier kStageGradId = {"ai.spikepod", "StageGrad", 1};

struct Attributes {
  std::string stage, codelets, source;
};

std::string from_hex(const std::string& digits) {
  std::string bytes;
  for (std::size_t i = 0; i < digits.size(); i += 2)
    bytes += char(std::stoi(digits.substr(i, 2), nullptr, 16));
  return bytes;
}

popart::TensorInfo info_of(const Port& port) {
  return {port.integer ? popart::DataType::INT32 : popart::DataType::FLOAT,
          popart::Shape{int64_t(port.tiles.size()), int64_t(port.length)}};
}

class StageBase : public popart::Op {
 public:
  StageBase(const popart::OperatorIdentifier& id, const Attributes& given, const Settings& settings)
      : popart::Op(id, settings), attributes(given), stage(Stage::parse(given.stage)) {}

  // Not worth outlining: a shared subgraph would copy the weights and the history in and out.
  float getSubgraphValue() const final { return getLowSubgraphValue(); }
  bool isOutlineable() const final { return false; }

  void appendOutlineAttributes(popart::OpSerialiserBase& os) const final {
    Op::appendOutlineAttributes(os);
    os.appendAttribute("stage", attributes.stage);
    os.appendAttribute("source", attributes.source);
  }

  Attributes attributes;
  Stage stage;
};

// Takes the forward op's inputs, then its outputs, then the gradient of its result.
class StageGradOp : public StageBase {
 public:
  explicit StageGradOp(const StageBase& forward)
      : StageBase(kStageGradId, forward.attributes, forward.settings) {
    const int inputs = int(stage.inputs().size()), outputs = int(stage.outputs().size());
    for (int i = 0; i < inputs; ++i) sources_.push_back({i, i, popart::GradOpInType::In});
    for (int i = 0; i < outputs; ++i)
      sources_.push_back({inputs + i, i, popart::GradOpInType::Out});
    sources_.push_back({inputs + outputs, stage.result_output(), popart::GradOpInType::GradOut});
    int output = 0;
    for (const int input : stage.differentiable_inputs()) targets_[output++] = input;
  }

  std::unique_ptr<Op> clone() const final { return std::make_unique<StageGradOp>(*this); }
  void setup() final {
    for (const auto& target : targets_) outInfo(target.first) = inInfo(target.second);
  }
  const std::vector<popart::GradInOutMapper>& gradInputInfo() const final { return sources_; }
  const std::map<int, int>& gradOutToNonGradIn() const final { return targets_; }

 private:
  std::vector<popart::GradInOutMapper> sources_;
  std::map<int, int> targets_;
};

class StageOp : public StageBase {
 public:
  using StageBase::StageBase;

  std::unique_ptr<Op> clone() const final { return std::make_unique<StageOp>(*this); }

  void setup() final {
    int index = 0;
    for (const Port& port : stage.inputs()) {
      if (inInfo(index++) != info_of(port)) {
        throw std::invalid_argument("the stage's " + port.name + " have the wrong shape or type");
      }
    }
    index = 0;
    for (const Port& port : stage.outputs()) outInfo(index++) = info_of(port);
  }

  std::vector<std::unique_ptr<Op>> getGradOps() final {
    std::vector<std::unique_ptr<Op>> ops;
    ops.push_back(std::make_unique<StageGradOp>(*this));
    return ops;
  }
};

class StageOpxBase : public popart::popx::Opx {
 protected:
  StageOpxBase(popart::Op* op, popart::popx::Devicex* device) : Opx(op, device) {
    if (!graph().hasCodelet("spikepod::FillList")) {
      graph().addCodelets(from_hex(getOp<StageBase>().attributes.codelets));
    }
  }

  const Stage& stage() const { return getOp<StageBase>().stage; }

  Tensors take(std::size_t begin, std::size_t count) const {
    Tensors tensors;
    for (std::size_t i = begin; i < begin + count; ++i) tensors.push_back(getInTensor(int(i)));
    return tensors;
  }

  void give(const Tensors& tensors) const {
    for (int i = 0; i < int(tensors.size()); ++i) {
      if (hasOutput(i)) setOutTensor(i, tensors[i]);
    }
  }
};

class StageOpx : public StageOpxBase {
 public:
  StageOpx(popart::Op* op, popart::popx::Devicex* device) : StageOpxBase(op, device) {
    verifyOp<StageOp>(op, kStageId);
  }

  void grow(poplar::program::Sequence& program) const final {
    give(add_forward(graph(), program, stage(), take(0, stage().inputs().size())));
  }

  // Left to itself, PopART would spread the weights evenly, away from their neurons.
  popart::popx::InputCreatorType getInputCreatorType(popart::InIndex) const final {
    return popart::popx::InputCreatorType::CanCreate;
  }
  poplar::Tensor createInput(popart::InIndex index, const poplar::DebugNameAndId&) const final {
    return add_port(graph(), stage().inputs().at(index));
  }
  std::set<popart::TensorId> mustExistBeforeCreate(int) const final { return {}; }
};

class StageGradOpx : public StageOpxBase {
 public:
  StageGradOpx(popart::Op* op, popart::popx::Devicex* device) : StageOpxBase(op, device) {
    verifyOp<StageGradOp>(op, kStageGradId);
  }

  void grow(poplar::program::Sequence& program) const final {
    const std::size_t inputs = stage().inputs().size(), outputs = stage().outputs().size();
    give(add_backward(graph(), program, stage(), take(0, inputs), take(inputs, outputs),
                      getInTensor(int(inputs + outputs))));
  }
};

std::unique_ptr<popart::Op> create(const popart::OpCreatorInfo& info) {
  const auto text = [&](const char* key) {
    return info.attributes.getAttribute<popart::Attributes::String>(key);
  };
  const Attributes attributes{text("stage"), text("codelets"), text("source")};
  return std::make_unique<StageOp>(info.opid, attributes, info.settings);
}

const popart::OpDefinition::DataTypes kTypes = {popart::DataType::FLOAT, popart::DataType::INT32};
const popart::OpDefinition kDefinition(
    {popart::OpDefinition::Inputs({{"inputs", kTypes}}),
     popart::OpDefinition::Outputs({{"outputs", kTypes}}),
     popart::OpDefinition::Attributes({{"stage", {"*"}}, {"codelets", {"*"}}, {"source", {"*"}}})});

popart::OpCreator<StageOp> op_creator(popart::OpDefinitions({{kStageId, kDefinition}}), create,
                                      true);
popart::popx::OpxCreator<StageOpx> opx_creator(kStageId);
popart::popx::OpxCreator<StageGradOpx> grad_opx_creator(kStageGradId);

}  // namespace
}  // namespace spikepod
